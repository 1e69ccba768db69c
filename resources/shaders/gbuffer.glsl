// Common code of the scenery's G-buffer shaders. `lighting.frag` shades their output.
uniform vec3 camera_position;
uniform sampler2D noise_map;
in vec3 world_position, surface_normal, surface_colour, surface_uvw;
flat in vec4 surface_finish;  // gloss, pattern layer, emission, pattern repeats per metre
flat in float instance_random;  // from 0 to 1, constant per instance
layout(location = 0) out vec4 out_albedo_gloss;
layout(location = 1) out vec4 out_normal_emission;
layout(location = 2) out float out_depth_m;

// A positive `emission` is visible at night. A negative one is the translucency of a leaf.
void write_gbuffer(vec3 albedo, float gloss, vec3 normal, float emission) {
    out_albedo_gloss = vec4(sqrt(albedo), gloss);
    out_normal_emission = vec4(normalize(normal), emission) * (127.0 / 255.0) + 127.0 / 255.0;
    out_depth_m = 1.0 / gl_FragCoord.w;
}

// Winding order is inconsistent, so the normal is flipped to face the camera.
vec3 get_facing_normal() {
    return normalize(dot(surface_normal, camera_position - world_position) < 0.0 ? -surface_normal
        : surface_normal);
}

// World-space noise for stains, which also hides the tiling of patterns.
vec4 sample_stains() {
    vec2 uv = vec2(world_position.x + 0.6 * world_position.y,
        0.4 * world_position.z + 0.8 * world_position.y * abs(surface_normal.z));
    return textureLod(noise_map, uv / 47.0, -log2(gl_FragCoord.w) - 7.0);
}
