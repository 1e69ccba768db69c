uniform vec3 sun_direction, sun_colour, ambient_colour, zenith_colour, horizon_colour;
uniform float darkness, haze_m;

// Haze is brighter and warmer toward the sun.
vec3 get_sky_colour(vec3 ray) {
    float horizon_weight = 1.0 - clamp(ray.z, 0.0, 1.0), sun_alignment = 0.5 + 0.5 * dot(ray, sun_direction);
    horizon_weight *= horizon_weight;
    horizon_weight *= horizon_weight;
    sun_alignment *= sun_alignment;
    return mix(zenith_colour, horizon_colour,
        0.55 * horizon_weight + 0.45 * horizon_weight * horizon_weight * horizon_weight)
        * (0.88 + 0.3 * sun_alignment)
        + 0.11 * sun_colour * horizon_weight * sun_alignment * sun_alignment;
}

// Diffuse irradiance from the sky and from ground bounce.
vec3 get_ambient_light(vec3 normal) {
    vec3 bounce = vec3(0.18, 0.175, 0.16) * (ambient_colour + sun_colour * max(sun_direction.z, 0.0));
    return mix(bounce, ambient_colour, 0.5 + 0.5 * normal.z) * (1.0 + 0.25 * dot(normal.xy, sun_direction.xy))
        + 0.3 * bounce;
}

vec3 apply_haze(vec3 colour, float distance_m) {
    return mix(colour, mix(horizon_colour, zenith_colour, 0.3), distance_m / (distance_m + haze_m));
}
