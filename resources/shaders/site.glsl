uniform sampler2D ground_map;  // top-down: bare earth, lamplight, ambient occlusion, wheel ruts
uniform mat2 ground_map_matrix;
uniform vec2 noise_offset;  // a per-site offset into the noise textures

vec4 sample_ground_map(vec3 world_position) {
    return textureLod(ground_map, 0.5 + ground_map_matrix * world_position.xy, 0.0);
}
