// `normal` is the wire's tangent. `uvw` holds its radius and the side of the ribbon (-1 or 1).
// A ribbon is at least one pixel wide, to prevent aliasing. A thinner wire gets a lower coverage.
#include "camera.glsl"
#include "instance.glsl"
uniform float focal_px;
in vec3 position, normal, colour, uvw;
out vec3 wire_colour;
out float coverage, distance_m;

void main() {
    vec3 world_position = transform_instance(position);
    distance_m = distance(world_position, camera_position);
    float rendered_radius = max(uvw.x * instance_style.a, 0.6 * distance_m / focal_px);
    coverage = uvw.x * instance_style.a / rendered_radius;
    wire_colour = colour * instance_style.rgb;
    gl_Position = project_to_clip(world_position
        + normalize(cross(rotate_instance(normal), world_position - camera_position)) * rendered_radius
        * uvw.y);
}
