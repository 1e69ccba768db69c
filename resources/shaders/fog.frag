// Applies snow cover, wetness and fog to a lit background.
#include "display.glsl"
uniform sampler2D source_map, snow_map;
uniform float snow_depth, wetness;
uniform float is_photograph;
out vec4 out_colour;

void main() {
    vec4 background = texelFetch(source_map, ivec2(gl_FragCoord.xy), 0);
    vec2 snow_sample = texelFetch(snow_map, ivec2(gl_FragCoord.xy), 0).rg;
    vec3 snow_colour = vec3(2.2, 2.3, 2.5) * snow_sample.g * snow_sample.g;
    // Snow covers brighter texels first, which makes partial cover patchy.
    float snow_coverage = snow_sample.r * snow_depth * (0.55 + 3.0 * background.g / (snow_colour.g + 1e-4));
    vec3 colour = mix(background.rgb * (1.0 - wetness * snow_sample.r), snow_colour,
        smoothstep(0.1, 0.9, snow_coverage));
    float distance_m = abs(background.a);
    vec3 display_colour = sqrt(
        is_photograph > 0.0 ? apply_fog_to_tone_mapped(background.rgb, distance_m)
            : apply_fog_and_tone_map(colour, distance_m));
    out_colour = vec4(display_colour, dot(display_colour, vec3(0.3, 0.5, 0.2)));
}
