uniform sampler2DArray pattern_map;  // brightness, and the weight of a light inlay such as mortar or text

vec3 apply_pattern(vec3 colour, vec2 uv, float layer) {
    vec4 texel = texture(pattern_map, vec3(uv, layer), -0.6);
    return mix(colour, vec3(0.62, 0.58, 0.5), texel.g) * 4.0 * texel.r * texel.r;
}
