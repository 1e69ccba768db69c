#include "rays.glsl"
#include "atmosphere.glsl"
uniform sampler2D source_map;  // the clouds
uniform float cloud_cover;
in vec2 ndc_position;
layout(location = 0) out vec4 out_colour;
layout(location = 1) out vec4 out_snow;

void main() {
    vec3 ray = normalize(camera_axes * get_view_ray(ndc_position));
    float sun_alignment = max(dot(ray, sun_direction), 0.0);
    float disc = 9.0 * smoothstep(0.99993, 0.99996, sun_alignment) + 0.0012 / (1.003 - sun_alignment);
    vec3 cell = fract(floor(ray * 900.0) * vec3(0.1031, 0.103, 0.0973));
    cell += dot(cell, cell.yzx + 33.33);
    float star = max(fract((cell.x + cell.y) * cell.z) - 0.9996, 0.0) * 90.0 * step(0.99, darkness) * ray.z;

    vec2 uv = 0.5 + 0.5 * ndc_position, half_texel = vec2(0.5, 0.5) / vec2(textureSize(source_map, 0));
    vec4 clouds = vec4(0.0);
    for (int tap = 0; tap < 4; tap++) {
        clouds += 0.25 * textureLod(source_map, uv + half_texel * vec2(2 * (tap & 1) - 1, (tap & 2) - 1), 0.0);
    }
    vec3 colour = clouds.rgb + (1.0 - clouds.a) * (get_sky_colour(ray) + sun_colour * disc + star);
    // Alpha is the path length through the fog layer, negated so that the sky occludes nothing.
    out_colour = vec4(colour, -600.0 / (max(ray.z, 0.0) + 0.01));
    out_snow = vec4(0.0);
}
