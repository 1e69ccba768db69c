// The transform of a prop instance: scale, rotation about z, then translation.
in vec4 instance_pose;  // position and yaw
in vec4 instance_style;  // tint and scale

vec3 rotate_instance(vec3 offset) {
    float sine = sin(instance_pose.w), cosine = cos(instance_pose.w);
    return vec3(offset.x * cosine - offset.y * sine, offset.x * sine + offset.y * cosine, offset.z);
}

vec3 transform_instance(vec3 position) {
    return instance_pose.xyz + instance_style.a * rotate_instance(position);
}
