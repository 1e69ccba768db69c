uniform sampler2DArray leaf_map;
in vec3 leaf_uvw;

void main() {
    if (textureLod(leaf_map, leaf_uvw, 2.0).a < 0.5) discard;
}
