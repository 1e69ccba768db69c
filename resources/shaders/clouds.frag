// Ray-marches a cumulus layer and adds cirrus above it. Rendered at a reduced resolution.
#include "rays.glsl"
#include "atmosphere.glsl"
uniform sampler2D noise_map, cloud_map;  // cloud_map: density, its x and y gradients, billow noise
uniform float cloud_cover;
uniform vec2 noise_offset;
in vec2 ndc_position;
out vec4 out_colour;

const int STEP_COUNT = 14;

void main() {
    vec3 ray = normalize(camera_axes * get_view_ray(ndc_position));
    float height = max(ray.z, 0.0), forward_scatter = 0.02 / (1.06 - max(dot(ray, sun_direction), 0.0));
    vec2 layer_uv = (0.035 + 0.03 * noise_offset.y) * ray.xy / (height + 0.075);
    float threshold = mix(0.86, 0.2, sqrt(cloud_cover) * (0.62 + 0.38 * cloud_cover));
    float depth = mix(0.2 + 0.2 * noise_offset.x, 0.2, cloud_cover * cloud_cover);
    // Each pixel of a 2 x 2 block has a different jitter, and `sky.frag` averages them.
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    float jitter = 0.125 + 0.25 * float((pixel.y & 1) + 2 * ((pixel.x ^ pixel.y) & 1));
    vec3 ambient_light = mix(mix(horizon_colour, zenith_colour, 0.35), vec3(dot(horizon_colour, vec3(0.3))),
        0.5);

    float edge_noise = textureLod(noise_map, 1.1 * ray.xy / (height + 0.55), 0.0).b - 0.5;

    vec3 radiance = vec3(0.0);
    float transmittance = 1.0;
    for (int step_index = 0; step_index < STEP_COUNT; step_index++) {
        float layer_height = (float(step_index) + jitter) / float(STEP_COUNT);
        vec2 uv = layer_uv * (1.0 + depth * layer_height) + noise_offset;
        vec4 cloud_sample = textureLod(cloud_map, uv, 0.0);
        vec4 billow = textureLod(cloud_map, 4.7 * uv + vec2(0.05, 0.065) * layer_height, 0.0);
        float base_density = cloud_sample.r - threshold;
        float density = base_density + 0.16 * (billow.a - 0.5) + 0.2 * edge_noise
            - 0.24 * layer_height * layer_height - 0.5 * max(0.12 - layer_height, 0.0);
        float opacity = clamp(density * (9.0 + 20.0 * layer_height), 0.0, 0.8);
        float sun_slope = -dot(cloud_sample.gb + 0.7 * billow.gb - 0.85, sun_direction.xy);
        float illumination = clamp(0.3 + 0.95 * layer_height + 0.9 * sun_slope - 2.2 * density
            + 0.6 * (billow.a - 0.5 + edge_noise), 0.0, 1.0);
        float translucency = 0.42 / (0.36 + max(density, 0.0));
        radiance += transmittance * opacity
            * (ambient_light * (0.3 + 0.55 * translucency + 0.25 * illumination)
            + sun_colour * illumination * (0.3 + 1.3 * forward_scatter));
        transmittance *= 1.0 - opacity;
    }
    vec4 cirrus_noise = textureLod(noise_map, layer_uv * vec2(0.35, 1.3) + noise_offset.yx, 0.0);
    float cirrus_opacity = smoothstep(0.5, 0.95, 0.6 * cirrus_noise.r + 0.55 * cirrus_noise.b)
        * min(6.0 * cloud_cover, 1.0) * pow(fract(9.0 * noise_offset.x), 2.0);
    radiance += transmittance * cirrus_opacity * (ambient_light + sun_colour * (0.25 + forward_scatter));
    out_colour = vec4(radiance, 1.0 - transmittance * (1.0 - cirrus_opacity)) * smoothstep(0.0, 0.13, height);
}
