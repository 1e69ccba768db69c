// Post-process antialiasing, as in FXAA: blurs along edges. The source's alpha is luma.
uniform sampler2D source_map;
out vec4 out_colour;

vec4 sample_offset(vec2 offset) {
    return textureLod(source_map, (gl_FragCoord.xy + offset) / vec2(textureSize(source_map, 0)), 0.0);
}

float get_luma(int x, int y) {
    ivec2 pixel = clamp(ivec2(gl_FragCoord.xy) + ivec2(x, y), ivec2(0), textureSize(source_map, 0) - 1);
    return texelFetch(source_map, pixel, 0).a;
}

void main() {
    float main_diagonal = get_luma(1, 1) - get_luma(-1, -1);
    float anti_diagonal = get_luma(1, -1) - get_luma(-1, 1);
    vec2 edge = vec2(anti_diagonal - main_diagonal, anti_diagonal + main_diagonal);
    vec2 blur_offset = 0.7 * edge / (max(abs(edge.x), abs(edge.y)) + 0.06);
    out_colour = 0.5 * (sample_offset(blur_offset) + sample_offset(-blur_offset));
}
