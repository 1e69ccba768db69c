# A light YOLO head on the first three stages of an ImageNet ConvNeXt-Pico, at strides 8 and 16.
# Like compact.yaml it pools nothing over the whole input. `pretrained` names the backbone's weights.
nc: 2
reg_max: 8
pretrained: convnext
backbone:
  - [-1, 1, nn.BatchNorm2d, []]  # fixed to ImageNet's mean and spread
  - [-1, 1, TorchVision, [256, convnext_pico, null, true, 4, true]]
  - [1, 1, Index, [64, 2]]
  - [1, 1, Index, [128, 4]]
  - [1, 1, Index, [256, 6]]
head:
  - [4, 1, Conv, [96, 1]]
  - [-1, 1, C2f, [96, true]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [2, 1, Conv, [48, 3, 2]]  # the stride-4 features, which still hold a 5 px target's shape
  - [[7, 3, 8], 1, Concat, [1]]
  - [-1, 1, C2f, [64]]
  - [[10, 6], 1, Detect, [nc]]
