// The report's 3D view. Coordinates are RAS millimetres.

const MAPS = {
  iir: { title: 'Intensity ratio', range: [0.8, 1.6] },
  thickness_mm: { title: 'Thickness, mm', range: [1, 6] },
};
const COLOURS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const GREY = [190, 190, 190];
const SHADERS = {
  VERTEX_SHADER: `attribute vec3 position, normal, colour; uniform mat3 turn; uniform vec3 middle, scale;
    varying lowp vec3 shade;
    void main() {
      gl_Position = vec4(turn * (position - middle) * scale, 1.0);
      shade = colour / 255.0 * (0.5 + 0.5 * abs((turn * normal).z));
    }`,
  FRAGMENT_SHADER: 'varying lowp vec3 shade; void main() { gl_FragColor = vec4(shade, 1.0); }',
};

const $ = selector => document.querySelector(selector);
const unpack = ([name, text]) => {
  const { buffer } = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  return [name, name === 'triangles' ? new Uint32Array(buffer) : new Float32Array(buffer)];
};
const meshes = Object.values(JSON.parse($('#meshes').text)).map(mesh => Object.fromEntries(Object.entries(mesh).map(unpack)));
const [canvas, menu] = [$('canvas'), $('select')];
const gl = canvas.getContext('webgl2', { preserveDrawingBuffer: true }); // or it prints blank
const program = gl.createProgram();
const angles = { around: 0, over: 0.2 };

function colourOf(share) {
  const place = Math.min(Math.max(share, 0), 0.999) * (COLOURS.length - 1);
  const [below, above] = COLOURS.slice(Math.floor(place));
  return below.map((value, n) => value + (above[n] - value) * (place % 1));
}

function upload(target, data, attribute) {
  gl.bindBuffer(target, gl.createBuffer());
  gl.bufferData(target, data, gl.STATIC_DRAW);
  if (!attribute) return;
  gl.enableVertexAttribArray(gl.getAttribLocation(program, attribute));
  gl.vertexAttribPointer(gl.getAttribLocation(program, attribute), 3, gl.FLOAT, false, 0, 0);
}

function paint() {
  const [low, high] = MAPS[menu.value].range;
  [$('#low').textContent, $('#high').textContent] = [low, high];
  for (const mesh of meshes) {
    const hasWall = mesh.thickness_mm.some(Boolean);
    const colours = [...mesh.thickness_mm].flatMap((thickness, n) =>
      mesh[menu.value] && (thickness || (!hasWall && menu.value === 'iir'))
        ? colourOf((mesh[menu.value][n] - low) / (high - low))
        : GREY
    );
    gl.bindVertexArray((mesh.arrays = gl.createVertexArray()));
    upload(gl.ARRAY_BUFFER, mesh.vertices, 'position');
    upload(gl.ARRAY_BUFFER, mesh.normals, 'normal');
    upload(gl.ARRAY_BUFFER, Float32Array.from(colours), 'colour');
    upload(gl.ELEMENT_ARRAY_BUFFER, mesh.triangles);
  }
  draw();
}

function draw() {
  const [c, s, C, S] = Object.values(angles).flatMap(angle => [Math.cos(angle), Math.sin(angle)]);
  // Its rows are the screen's right, up and away.
  gl.uniformMatrix3fv(gl.getUniformLocation(program, 'turn'), true, [c, -s, 0, S * s, S * c, C, C * s, C * c, -S]);
  gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
  for (const mesh of meshes) {
    gl.bindVertexArray(mesh.arrays);
    gl.drawElements(gl.TRIANGLES, mesh.triangles.length, gl.UNSIGNED_INT, 0);
  }
}

function frame() {
  const [low, high] = [Array(3).fill(Infinity), Array(3).fill(-Infinity)];
  for (const { vertices } of meshes) {
    vertices.forEach((mm, n) => ([low[n % 3], high[n % 3]] = [Math.min(low[n % 3], mm), Math.max(high[n % 3], mm)]));
  }
  const radius = Math.max(...high.map((mm, axis) => mm - low[axis])) * 0.56;
  gl.uniform3fv(gl.getUniformLocation(program, 'middle'), high.map((mm, axis) => (mm + low[axis]) / 2));
  gl.uniform3f(gl.getUniformLocation(program, 'scale'), canvas.height / canvas.width / radius, 1 / radius, 0.5 / radius);
}

for (const [kind, source] of Object.entries(SHADERS)) {
  const shader = gl.createShader(gl[kind]);
  gl.shaderSource(shader, source);
  gl.compileShader(shader);
  gl.attachShader(program, shader);
}
gl.linkProgram(program);
gl.useProgram(program);
gl.enable(gl.DEPTH_TEST);

for (const [name, { title }] of Object.entries(MAPS)) if (meshes.some(mesh => mesh[name])) menu.add(new Option(title, name));
$('#scale').style.background = `linear-gradient(to right, ${COLOURS.map(colour => `rgb(${colour})`)})`;
menu.onchange = paint;
canvas.onpointermove = event => {
  if (!event.buttons) return;
  angles.around += event.movementX / 100;
  angles.over += event.movementY / 100;
  $('#view').hidden = true;
  draw();
};
frame();
paint();
