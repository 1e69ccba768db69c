"""Operations that combine capture, review, training and evaluation."""
