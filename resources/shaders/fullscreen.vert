// One triangle that covers the viewport, just inside the far plane.
out vec2 ndc_position;

void main() {
    ndc_position = vec2(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0);
    gl_Position = vec4(ndc_position, 0.9999998, 1.0);
}
