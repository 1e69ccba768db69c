#include "instance.glsl"
uniform mat3 light_matrix;
in vec3 position, uvw;
out vec3 leaf_uvw;

void main() {
    leaf_uvw = uvw;
    gl_Position = vec4(transform_instance(position) * light_matrix, 1.0);
}
