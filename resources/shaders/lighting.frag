// The deferred lighting pass. A change of light reruns it on the cached G-buffer.
#include "rays.glsl"
#include "atmosphere.glsl"
#include "shadows.glsl"
#include "site.glsl"
uniform sampler2D albedo_map, normal_map, depth_map, noise_map;
uniform float focal_px, cloud_cover;
in vec2 ndc_position;
layout(location = 0) out vec4 out_colour;
layout(location = 1) out vec4 out_snow;  // snow accumulation weight, and irradiance

// Screen-space ambient occlusion from six depth samples. Returns 1 where unoccluded.
float compute_ambient_occlusion(vec3 view_position, vec3 normal) {
    ivec2 pixel = ivec2(gl_FragCoord.xy), size = textureSize(depth_map, 0);
    float radius_m = 1.0 + 0.022 * view_position.z;
    float dither_index = float((pixel.x & 1) + 2 * ((pixel.x ^ pixel.y) & 1));
    vec2 sample_offset = min(focal_px * radius_m / view_position.z, 0.04 * focal_px)
        * (0.8 + 0.07 * dither_index) * vec2(cos(1.3 * dither_index), sin(1.3 * dither_index));
    float occlusion = 0.0;
    for (int tap = 0; tap < 6; tap++) {
        ivec2 sample_pixel = clamp(pixel + ivec2(sample_offset), ivec2(0), size - 1);
        float depth_m = texelFetch(depth_map, sample_pixel, 0).r;
        vec3 offset = get_view_ray(2.0 * (vec2(sample_pixel) + 0.5) / vec2(size) - 1.0) * depth_m
            - view_position;
        float length_m = length(offset) + 1e-3;
        occlusion += max(dot(offset, normal) / length_m - 0.15, 0.0)
            * clamp(2.0 - 0.6 * length_m / radius_m, 0.0, 1.0);
        sample_offset = 0.72 * mat2(-0.737, 0.675, -0.675, -0.737) * sample_offset;
    }
    return max(1.0 - 0.36 * occlusion, 0.2);
}

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    vec4 albedo_gloss = texelFetch(albedo_map, pixel, 0);
    vec4 normal_emission = texelFetch(normal_map, pixel, 0) * (255.0 / 127.0) - 1.0;
    vec3 view_position = get_view_ray(ndc_position) * texelFetch(depth_map, pixel, 0).r;
    float distance_m = length(view_position);
    float translucency = max(-normal_emission.a, 0.0), gloss = albedo_gloss.a;
    vec3 ray = camera_axes * view_position / distance_m, world_position = camera_position + ray * distance_m;
    vec3 albedo = albedo_gloss.rgb * albedo_gloss.rgb, normal = normalize(normal_emission.xyz);
    // Desaturated and darkened, to simulate dust.
    albedo = 0.72 * mix(albedo, vec3(dot(albedo, vec3(0.3, 0.55, 0.15))), 0.2);

    vec3 reflected = reflect(ray, normal);
    vec2 noise_uv = gloss > 0.05 ? 0.12 * reflected.xy / (abs(reflected.z) + 0.3)
        : world_position.xy / 9000.0;
    vec4 noise = textureLod(noise_map, noise_uv + noise_offset, 0.0);
    float cloud_shadow = smoothstep(0.0, 0.1, noise.g - 0.8 + 0.5 * cloud_cover)
        * smoothstep(500.0, 1500.0, distance_m);
    float sun_visibility = sample_shadow(world_position, normal + sun_direction * (1.0 + 2.0 * translucency))
        * (1.0 - 0.8 * cloud_shadow);
    float n_dot_l = dot(normal, sun_direction);
    float ambient_visibility = compute_ambient_occlusion(view_position, normal * camera_axes);
    float direct = max(n_dot_l, 0.0) * max(sun_visibility, 0.12 * translucency)
        + translucency * (0.06 + 0.22 * sun_visibility);
    vec3 lamps = darkness * vec3(1.5, 1.0, 0.5) * sample_ground_map(world_position).g
        * clamp(1.2 - world_position.z / 9.0, 0.0, 1.0);
    vec3 light = sun_colour * direct * (0.6 + 0.4 * ambient_visibility)
        + (get_ambient_light(normal) + lamps) * ambient_visibility;

    // Glossy surfaces reflect the sky and clouds above a procedural skyline.
    vec3 environment = mix(get_sky_colour(reflected), 1.2 * horizon_colour,
        smoothstep(0.0, 0.2, noise.g - 0.75 + 0.6 * cloud_cover));
    float skyline = smoothstep(-0.01, 0.01, reflected.z - 0.7 * (noise.b - 0.42));
    environment = mix(0.3 * noise.a * (ambient_colour + 0.4 * sun_colour), environment, skyline);
    float grazing = 1.0 - abs(dot(normal, ray));
    vec3 specular = (0.38 * gloss + 0.5 * grazing * grazing * grazing) * environment * ambient_visibility
        + 2.0 * sun_visibility * sun_colour * pow(max(dot(reflected, sun_direction), 0.0), 120.0);
    vec3 emission = darkness * max(normal_emission.a, 0.0)
        * (vec3(0.9, 0.62, 0.3) * (1.0 - min(6.0 * albedo.g, 0.9)) + 2.5 * albedo);

    out_colour = vec4(apply_haze(albedo * light + gloss * specular + emission, distance_m), distance_m);
    float snow_weight = smoothstep(0.45, 0.95, normal.z) * (1.0 - 0.35 * translucency) * ambient_visibility
        * (1.25 - 0.5 * noise.a);
    out_snow = vec4(snow_weight, sqrt(0.3 * apply_haze(light, distance_m).g), 0.0, 0.0);
}
