uniform float fog_density;
uniform vec3 fog_colour;

// A soft shoulder for highlights. The result is the square of the display value.
vec3 apply_tone_map(vec3 colour) {
    vec3 excess = max(colour - 0.6, 0.0);
    return min(colour, 0.6) + 0.4 * excess / (excess + 0.4);
}

// Applies fog to a radiance, then tone mapping.
vec3 apply_fog_and_tone_map(vec3 colour, float distance_m) {
    return apply_tone_map(mix(fog_colour, colour, exp(-fog_density * distance_m)));
}

// Fog on a colour that is already tone mapped. The radiance of a clipped highlight is unknown, and inverting
// the tone map there would amplify one grey level into a radiance that no fog attenuates.
vec3 apply_fog_to_tone_mapped(vec3 colour, float distance_m) {
    return mix(apply_tone_map(fog_colour), colour, exp(-fog_density * distance_m));
}
