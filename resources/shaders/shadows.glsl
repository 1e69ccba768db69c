// Two shadow cascades side by side in one texture: near on the left, far on the right.
uniform sampler2DShadow shadow_map;
uniform mat3 shadow_matrix;  // from world space to the far cascade
uniform float cascade_scale;  // from the far cascade to the near one; 0 disables shadows

// Returns the sun's visibility. `bias` offsets the lookup from the surface, to prevent shadow acne.
float sample_shadow(vec3 world_position, vec3 bias) {
    vec2 light_xy = abs((world_position * shadow_matrix).xy);
    float edge_distance = max(light_xy.x, light_xy.y);
    bool is_near = edge_distance * cascade_scale < 0.98;
    vec3 light_position = (world_position + bias * (is_near ? 0.14 : 1.3)) * shadow_matrix;
    light_position.xy *= is_near ? cascade_scale : 1.0;
    float visibility = texture(shadow_map,
        vec3(0.25 * light_position.x + (is_near ? 0.25 : 0.75), 0.5 + 0.5 * light_position.yz));
    return cascade_scale == 0.0 ? 1.0 : max(visibility, smoothstep(0.85, 0.98, edge_distance));
}
