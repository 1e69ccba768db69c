// Drawn twice: opaque where coverage is 1, then alpha-blended elsewhere.
#include "atmosphere.glsl"
uniform float min_coverage;
in vec3 wire_colour;
in float coverage, distance_m;
layout(location = 0) out vec4 out_colour;
layout(location = 1) out vec4 out_snow;

void main() {
    if (coverage < min_coverage - 0.001) discard;
    vec3 colour = apply_haze(wire_colour * (0.8 * ambient_colour + 0.3 * sun_colour), distance_m);
    out_colour = vec4(colour, min_coverage > 0.0 ? distance_m : coverage);
    out_snow = vec4(0.0, 0.0, 0.0, coverage);
}
