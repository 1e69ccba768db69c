"""The file suffixes, in lower case, of the images and videos that can be read."""

JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif"}
HEIF_SUFFIXES = {".heic", ".heif", ".hif", ".avif"}
IMAGE_SUFFIXES = {*JPEG_SUFFIXES, *HEIF_SUFFIXES, ".png", ".bmp", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".m2t"),
}
