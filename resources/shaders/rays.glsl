#include "camera.glsl"

// Returns the view-space ray through ndc_position, with z = 1.
vec3 get_view_ray(vec2 ndc_position) {
    return vec3((ndc_position - viewport_transform.zw) / viewport_transform.xy, 1.0);
}
