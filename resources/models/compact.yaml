# A small YOLO for tiny targets on a CPU, from Ultralytics' stock blocks.
# It has no pooling or attention over the whole input, so what it learns on small windows holds on
# whole frames. Strides 8 and 16 cover targets up to about 200 px; larger ones are found in a reduced copy.
nc: 2
reg_max: 8
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Bottleneck, [32]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, C2f, [64, true]]
  - [-1, 1, Conv, [96, 3, 2]]
  - [-1, 2, C2f, [96, true]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, C2f, [48]]
  - [[9, 6], 1, Detect, [nc]]
