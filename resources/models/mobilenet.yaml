# A minimal YOLO head on the stages of an ImageNet MobileNetV2 down to stride 16. It is the proposer of `cascade`.
nc: 2
reg_max: 8
backbone:
  - [-1, 1, nn.BatchNorm2d, []]  # fixed to ImageNet's mean and standard deviation
  - [-1, 1, TorchVision, [96, mobilenet_v2, null, true, 6, true]]
  - [1, 1, Index, [24, 4]]
  - [1, 1, Index, [32, 7]]
  - [1, 1, Index, [96, 14]]
head:
  - [4, 1, Conv, [64, 1]]
  - [-1, 1, Bottleneck, [64]]
  - [-1, 1, Conv, [32, 1]]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [2, 1, Conv, [16, 3, 2]]
  - [[8, 3, 9], 1, Concat, [1]]
  - [-1, 1, Conv, [32, 1]]
  - [[11, 6], 1, Detect, [nc]]
