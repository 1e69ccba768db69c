// Shades an actor. surface_uvw holds the pattern coordinates, and the transparency in z.
#include "atmosphere.glsl"
#include "shadows.glsl"
#include "display.glsl"
#include "pattern.glsl"
uniform vec3 camera_position;
uniform sampler2D source_map;  // the background, with distance as alpha
uniform vec3 sprite_transform;  // the sprite's origin in the image, and the sample size in pixels
uniform float is_shadow;
in vec3 world_position, surface_normal, surface_colour, surface_uvw;
flat in vec4 surface_finish;
flat in float member_id;
layout(location = 0) out vec4 out_colour;
layout(location = 1) out vec4 out_member_id;  // member id / 255, or 1 where occluded

void main() {
    float distance_m = distance(world_position, camera_position), gloss = surface_finish.x;
    vec3 view_direction = (camera_position - world_position) / distance_m;
    vec3 normal = normalize(dot(surface_normal, view_direction) < 0.0 ? -surface_normal : surface_normal);
    vec3 reflected = reflect(-view_direction, normal);
    vec3 direct_light = sun_colour * sample_shadow(world_position, 3.0 * sun_direction);
    float grazing = 1.0 - dot(normal, view_direction), highlight = max(dot(reflected, sun_direction), 0.0);
    vec3 specular = (0.05 + 0.35 * grazing * grazing * grazing) * get_sky_colour(reflected)
        * smoothstep(-0.1, 0.1, reflected.z)
        + gloss * direct_light * pow(highlight, 8.0 + 70.0 * gloss * gloss);
    vec3 albedo = apply_pattern(surface_colour, surface_uvw.xy * surface_finish.w, surface_finish.y);
    vec3 colour = albedo * (0.8 * (direct_light * max(dot(normal, sun_direction), 0.0)
        + get_ambient_light(normal)) + surface_finish.z);
    colour += gloss * specular;
    float opacity = 1.0 - surface_uvw.z, test_distance_m = distance_m;
    if (is_shadow > 0.0) {
        float direct = direct_light.g * sun_direction.z;
        colour = vec3(0.0);
        opacity *= direct / (direct + get_ambient_light(vec3(0.0, 0.0, 1.0)).g);
        test_distance_m *= 0.95;  // a depth bias against the ground
    }
    colour = apply_fog_and_tone_map(apply_haze(colour, distance_m), distance_m);

    ivec2 pixel = ivec2(floor(sprite_transform.xy + gl_FragCoord.xy * sprite_transform.z));
    ivec2 clamped_pixel = clamp(pixel, ivec2(0), textureSize(source_map, 0) - 1);
    float scenery_distance_m = texelFetch(source_map, clamped_pixel, 0).a;
    bool is_occluded = pixel != clamped_pixel
        || (scenery_distance_m > 0.0 && scenery_distance_m < test_distance_m);
    out_colour = vec4(colour.bgr, 1.0) * (is_occluded ? 0.0 : opacity);
    out_member_id = vec4(is_occluded ? 1.0 : member_id, 0.0, 0.0, 1.0);
}
