#include "camera.glsl"
uniform float water_level_m;
out vec3 world_position;

// A triangle fan centred on the rig.
void main() {
    float angle = 0.7854 * float(gl_VertexID / 3 + gl_VertexID % 3);
    world_position = vec3(gl_VertexID % 3 == 2 ? vec2(0.0) : 25000.0 * vec2(cos(angle), sin(angle)),
        water_level_m);
    gl_Position = project_to_clip(world_position);
}
