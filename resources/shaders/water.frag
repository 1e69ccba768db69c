// Rippled water with screen-space reflections of the lit scenery.
#include "camera.glsl"
#include "atmosphere.glsl"
uniform sampler2D source_map, relief_map, noise_map;
uniform vec3 water_colour;
uniform float wave_slope;
in vec3 world_position;
layout(location = 0) out vec4 out_colour;
layout(location = 1) out vec4 out_snow;

void main() {
    float distance_m = distance(world_position, camera_position), lod = log2(distance_m);
    vec3 ray = (world_position - camera_position) / distance_m;
    float wind_noise = textureLod(noise_map, world_position.xy / 900.0, 0.0).g;
    vec2 slope = textureLod(relief_map, world_position.xy / vec2(31.0, 19.0), lod - 5.5).rg
        + textureLod(relief_map, world_position.yx / vec2(260.0, 140.0), lod - 8.5).rg - 1.0;
    vec3 normal = normalize(vec3(slope * wave_slope * (0.1 + 1.8 * wind_noise), 1.0));
    vec3 reflected = reflect(ray, normal);
    reflected.z = abs(reflected.z);

    vec3 reflection = get_sky_colour(reflected);
    float ray_length = 40.0 * distance_m;
    // From far to near, so that the nearest hit is kept.
    for (int step_index = 0; step_index < 7; step_index++) {
        vec3 ray_position = world_position + reflected * ray_length;
        vec4 projected = project_to_clip(ray_position);
        vec2 uv = 0.5 + 0.5 * projected.xy / projected.w;
        vec4 scene_sample = textureLod(source_map, clamp(uv, 0.001, 0.999), 0.0);
        bool is_hit = step_index == 0
            || (scene_sample.a > distance_m
            && scene_sample.a < distance(ray_position + 0.5 * reflected * ray_length, camera_position));
        if (is_hit && uv.y > 0.0 && projected.w > 0.0 && (scene_sample.a < 0.0 || scene_sample.a > distance_m)) {
            reflection = scene_sample.rgb;
        }
        ray_length *= step_index == 0 ? 0.1 : 0.42;
    }
    vec4 bed = texelFetch(source_map, ivec2(gl_FragCoord.xy), 0);
    float turbidity = bed.a > 0.0 ? clamp((bed.a - distance_m) * -ray.z / 0.9, 0.0, 1.0) : 1.0;
    vec3 refraction = mix(0.55 * bed.rgb,
        water_colour * (ambient_colour + sun_colour * max(sun_direction.z, 0.0)), turbidity);
    float fresnel = 0.04 + 0.72 * pow(1.0 - clamp(-dot(ray, normal), 0.0, 1.0), 5.0);
    vec3 specular = 3.0 * sun_colour * pow(max(dot(reflected, sun_direction), 0.0), 600.0);
    out_colour = vec4(apply_haze(mix(refraction, reflection, fresnel) + specular, 0.5 * distance_m),
        distance_m);
    out_snow = vec4(0.0);
}
