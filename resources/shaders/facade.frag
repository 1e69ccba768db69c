// A wall with windows. surface_uvw is (bay, floor, window design). The gloss applies to the glass.
#include "gbuffer.glsl"
#include "pattern.glsl"
uniform sampler2DArray window_map;  // wall brightness, glass mask, frame mask, ambient occlusion

vec3 hash_cell(vec2 cell) {
    vec3 mixed = fract(cell.xyx * vec3(0.3719, 0.5837, 0.1973) + instance_random);
    mixed += dot(mixed, mixed.yzx + 17.31);
    return fract((mixed.xxy + mixed.yzz) * mixed.zyx);
}

void main() {
    vec4 stains = sample_stains();
    vec4 window = texture(window_map, surface_uvw, -0.7);
    vec3 room_random = hash_cell(floor(surface_uvw.xy));
    float reflectivity = surface_finish.x;

    vec3 wall = apply_pattern(surface_colour, 3.3 * surface_uvw.xy * surface_finish.w, surface_finish.y);
    wall *= (0.4 + 0.75 * stains.b + 0.4 * stains.a) * 4.0 * window.r * window.r;
    vec3 frame = fract(7.0 * instance_random) < 0.6 - 0.5 * reflectivity ? vec3(0.6, 0.58, 0.54)
        : 0.03 + 0.25 * surface_colour;
    float blind = step(1.5 - 1.25 * room_random.x * room_random.x, fract(surface_uvw.y) + 0.35)
        * (1.0 - 0.85 * reflectivity);
    vec3 glass = mix(vec3(0.012 + 0.04 * room_random.y * room_random.y), 0.45 * surface_colour,
        reflectivity * reflectivity);
    glass = mix(glass, mix(vec3(0.36, 0.33, 0.27), vec3(0.2, 0.23, 0.26), room_random.z), blind) * window.a;

    // A random normal offset per pane breaks up the reflections.
    vec3 normal = get_facing_normal() + window.g * (0.045 * (room_random - 0.5) + 0.08 * (stains.rgb - 0.5));
    float emission = step(room_random.z, 0.2 + 0.3 * instance_random)
        * (0.15 + 0.6 * room_random.y * room_random.y) * (0.4 + 1.2 * stains.a);
    vec3 albedo = mix(mix(wall, frame, window.b), glass, window.g);
    write_gbuffer(albedo, window.g * window.a * (0.3 + 0.7 * reflectivity) * (1.0 - 0.6 * blind), normal,
        window.g * emission);
}
