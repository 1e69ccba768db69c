#include "camera.glsl"
#include "instance.glsl"
in vec3 position, normal, colour, uvw;
in vec4 finish;
out vec3 world_position, surface_normal, surface_colour, surface_uvw;
flat out vec4 surface_finish;
flat out float instance_random;

void main() {
    world_position = transform_instance(position);
    surface_normal = rotate_instance(normal);
    surface_colour = colour * instance_style.rgb;
    surface_uvw = uvw;
    surface_finish = finish;
    instance_random = fract(dot(instance_pose.xy, vec2(0.1371, 0.2917)));
    gl_Position = project_to_clip(world_position);
}
