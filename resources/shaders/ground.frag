// The terrain and buttes. The red vertex colour is the weight of bare shore.
#include "gbuffer.glsl"
#include "site.glsl"
uniform sampler2D relief_map;  // x and y gradients, height, high-frequency noise
uniform vec3 ground_colours[5];  // base, patches, earth, forest, rock
uniform vec3 terrain_parameters;  // forest fraction, snow line in metres, strata contrast

void main() {
    float distance_m = distance(world_position, camera_position), lod = log2(distance_m);
    vec2 uv = world_position.xy + 0.7 * world_position.z;
    // Explicit mip levels: automatic selection blurs the ground at grazing angles.
    bool is_far = distance_m > 450.0;
    vec4 coarse_noise = textureLod(noise_map, uv / 530.0 + noise_offset, lod - 9.3);
    vec4 fine_noise = textureLod(noise_map, uv.yx / (is_far ? 6100.0 : 17.0), is_far ? 0.0 : lod - 4.6);
    vec4 relief = textureLod(relief_map, uv / (distance_m > 2600.0 ? 5200.0 : 900.0) + noise_offset, 0.0);
    vec4 ground = sample_ground_map(world_position);

    vec3 normal = normalize(surface_normal.z < 0.0 ? -surface_normal : surface_normal);
    float slope = length(normal.xy);
    normal.xy += (relief.rg - 0.5) * min(9.0 * slope, 2.4) + (is_far ? 0.0 : 0.5) * (fine_noise.ab - 0.5);

    vec3 albedo = mix(ground_colours[0], ground_colours[1],
        smoothstep(0.42, 0.66, coarse_noise.b + 0.6 * (fine_noise.b - 0.5)));
    albedo *= 0.25 + 1.1 * fine_noise.a + 0.4 * coarse_noise.a;
    float earth_weight = smoothstep(0.4, 0.62, max(ground.r, surface_colour.r) + 0.8 * (fine_noise.b - 0.5));
    albedo = mix(albedo, ground_colours[2]
        * (0.45 + 0.55 * fine_noise.a + 0.35 * fine_noise.g + 0.2 * ground.a), earth_weight);

    float forest_weight = smoothstep(0.0, 0.08,
        terrain_parameters.x - 0.6 * fine_noise.b - 0.4 * coarse_noise.a)
        * smoothstep(500.0, 1100.0, distance_m);
    albedo = mix(albedo, ground_colours[3] * (0.1 + 1.0 * relief.a + 0.8 * coarse_noise.a),
        forest_weight * (1.0 - earth_weight));
    float relative_altitude = world_position.z / terrain_parameters.y + 0.9 * (relief.b - 0.5);
    float strata = textureLod(noise_map, vec2(world_position.z / 420.0 + 0.012 * coarse_noise.g, 0.3), 0.0).b;
    vec3 rock = ground_colours[4] * (0.35 + 0.7 * relief.b + 0.6 * coarse_noise.a)
        * (1.0 + terrain_parameters.z * (strata - 0.5));
    albedo = mix(albedo, rock, smoothstep(0.5, 0.62,
        max(slope + 0.5 * (relief.b - 0.5), 0.75 * relative_altitude)));
    albedo = mix(albedo, vec3(0.75), smoothstep(1.0, 1.08, relative_altitude + 0.4 * (coarse_noise.a - 0.5)));
    write_gbuffer(albedo * (1.0 - 0.5 * ground.b), 0.0, normal, 0.0);
}
