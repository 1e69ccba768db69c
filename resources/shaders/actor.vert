#include "camera.glsl"
uniform mat3 actor_rotation;
in vec3 position, normal, colour, uvw, pivot, axis;
in vec4 finish;
in vec4 member_state;  // position and joint angle
out vec3 world_position, surface_normal, surface_colour, surface_uvw;
flat out vec4 surface_finish;
flat out float member_id;

vec3 rotate_about_hinge(vec3 offset) {
    float gain = length(axis), angle = member_state.w * gain;
    vec3 direction = axis / max(gain, 1e-6), axial_offset = direction * dot(direction, offset);
    return axial_offset + (offset - axial_offset) * cos(angle) + cross(direction, offset) * sin(angle);
}

void main() {
    world_position = member_state.xyz + actor_rotation * (pivot + rotate_about_hinge(position - pivot));
    surface_normal = actor_rotation * rotate_about_hinge(normal);
    surface_colour = colour;
    surface_uvw = uvw;
    surface_finish = finish;
    member_id = float(gl_InstanceID + 1) / 255.0;
    gl_Position = project_to_clip(world_position);
}
