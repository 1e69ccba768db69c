uniform vec3 camera_position;
uniform mat3 camera_axes;  // columns: right, down, forward
uniform vec4 viewport_transform;  // scale and offset from the image plane to the viewport
uniform vec2 depth_range;

vec4 project_to_clip(vec3 world_position) {
    vec3 view_position = (world_position - camera_position) * camera_axes;
    return vec4(view_position.xy * viewport_transform.xy + viewport_transform.zw * view_position.z,
        view_position.z * depth_range.x + depth_range.y, view_position.z);
}
