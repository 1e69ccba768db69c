#include "gbuffer.glsl"
uniform sampler2DArray leaf_map;  // brightness, yellowness, wood mask, alpha

void main() {
    vec4 leaf = texture(leaf_map, surface_uvw, -0.9);
    if (leaf.a < 0.5) discard;
    vec3 albedo = surface_colour * (0.05 + 3.2 * leaf.r * leaf.r) * vec3(0.8 + 0.5 * leaf.g, 1.0, 1.0);
    vec3 normal = surface_normal + 1.5 * vec3(leaf.g - 0.4, 0.5 - leaf.r, leaf.r - 0.5);
    write_gbuffer(mix(albedo, vec3(0.05, 0.035, 0.025), leaf.b), 0.0, normal, -1.0);
}
