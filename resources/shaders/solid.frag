#include "gbuffer.glsl"
#include "pattern.glsl"

void main() {
    vec4 stains = sample_stains();
    vec3 albedo = apply_pattern(surface_colour, surface_uvw.xy * surface_finish.w, surface_finish.y);
    albedo *= mix(0.45 + 0.6 * stains.b + 0.4 * stains.a, 1.0, surface_finish.x);
    write_gbuffer(albedo, surface_finish.x, get_facing_normal(), surface_finish.z);
}
