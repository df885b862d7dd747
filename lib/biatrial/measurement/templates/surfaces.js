// The report's map. Coordinates are RAS millimetres. It is drawn off screen and copied to the
// page with its legend, so that what is printed or saved is what is seen.

const $ = selector => document.querySelector(selector);
const canvas = $('canvas');
const [iir, dense] = [+canvas.dataset.iir, Math.max(canvas.dataset.dense, canvas.dataset.iir)];

// Each map has three bands, which two levels part.
const MAPS = {
  iir: {
    levels: [iir, dense],
    colours: ['#3d6fc4', '#f5c631', '#d62718'],
    titles: [`IIR up to ${iir}`, `above ${iir}`, `above ${dense}`],
  },
  thickness_mm: {
    levels: [2, 3.5],
    colours: ['#3b528b', '#21918c', '#fde725'],
    titles: ['Wall up to 2 mm', 'above 2 mm', 'above 3.5 mm'],
  },
};
const [GREY, PATH, GAP] = ['#bebebe', '#1b2230', '#3dff8e'];
// The turn about the patient's long axis, then the tilt, in radians.
const VIEWS = {
  'From behind': [0, 0.2],
  'From the front': [Math.PI, 0.2],
  'From the right': [-Math.PI / 2, 0.2],
  'From the left': [Math.PI / 2, 0.2],
  'From above': [0, Math.PI / 2],
};
const SHADERS = {
  VERTEX_SHADER: `#version 300 es
    in vec3 position, normal; in float value, body, path_mm, gap;
    uniform mat3 turn; uniform vec3 middle, scale;
    out vec4 marks; out vec3 facing;
    void main() {
      gl_Position = vec4(turn * (position - middle) * scale, 1.0);
      marks = vec4(value, body, path_mm, gap);
      facing = turn * normal;
    }`,
  FRAGMENT_SHADER: `#version 300 es
    precision highp float;
    in vec4 marks; in vec3 facing;
    uniform vec2 levels; uniform vec3 colours[6];
    out vec4 pixel;
    void main() {
      vec3 colour = marks.x <= 0.0 ? colours[3] : colours[int(marks.x > levels.x) + int(marks.x > levels.y)];
      if (marks.y < 0.5) colour = mix(colour, vec3(1.0), 0.55);
      if (marks.z < 0.75) colour = colours[marks.w > 0.5 ? 5 : 4];
      float light = 0.45 + 0.55 * abs(normalize(facing).z);
      pixel = vec4(colour * light * (gl_FrontFacing ? 1.0 : 0.5), 1.0);
    }`,
};

const unpack = ([name, text]) => {
  const { buffer } = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  return [name, name === 'triangles' ? new Uint32Array(buffer) : new Float32Array(buffer)];
};
const meshes = Object.entries(JSON.parse($('#meshes').text)).map(([name, mesh]) => ({
  name,
  ...Object.fromEntries(Object.entries(mesh).map(unpack)),
}));
const shown = () => meshes.filter(({ name }) => [name, 'Both atria'].includes($('#atria').value));
const scene = new OffscreenCanvas(canvas.width, canvas.height);
const gl = scene.getContext('webgl2');
const page = canvas.getContext('2d');
const program = gl.createProgram();
const uniform = name => gl.getUniformLocation(program, name);
let angles;

function upload(attribute, size, data, otherwise) {
  const location = gl.getAttribLocation(program, attribute);
  if (!data) return gl.vertexAttrib1f(location, otherwise);
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.bufferData(gl.ARRAY_BUFFER, data, gl.STATIC_DRAW);
  gl.enableVertexAttribArray(location);
  gl.vertexAttribPointer(location, size, gl.FLOAT, false, 0, 0);
}

function paint() {
  const { levels, colours } = MAPS[$('#map').value];
  const channels = hex => hex.match(/\w\w/g).map(pair => parseInt(pair, 16) / 255);
  gl.uniform2fv(uniform('levels'), levels);
  gl.uniform3fv(uniform('colours'), [...colours, GREY, PATH, GAP].flatMap(channels));
  for (const mesh of meshes) {
    gl.bindVertexArray((mesh.arrays = gl.createVertexArray()));
    upload('position', 3, mesh.vertices);
    upload('normal', 3, mesh.normals);
    upload('value', 1, mesh[$('#map').value], 0);
    upload('body', 1, mesh.body);
    upload('path_mm', 1, hasPath(mesh) && mesh.path_mm, Infinity);
    upload('gap', 1, mesh.gap, 0);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, mesh.triangles, gl.STATIC_DRAW);
  }
  frame();
  draw();
}

const hasPath = mesh => mesh.path_mm && $('#map').value === 'iir';

function frame() {
  const [low, high] = [Array(3).fill(Infinity), Array(3).fill(-Infinity)];
  for (const { vertices } of shown()) {
    vertices.forEach((mm, n) => ([low[n % 3], high[n % 3]] = [Math.min(low[n % 3], mm), Math.max(high[n % 3], mm)]));
  }
  const radius = Math.max(...high.map((mm, axis) => mm - low[axis])) * 0.56;
  gl.uniform3fv(uniform('middle'), high.map((mm, axis) => (mm + low[axis]) / 2));
  gl.uniform3f(uniform('scale'), canvas.height / canvas.width / radius, 1 / radius, 0.5 / radius);
}

function draw() {
  const [c, s, C, S] = angles.flatMap(angle => [Math.cos(angle), Math.sin(angle)]);
  // Its rows are the screen's right, up and away.
  gl.uniformMatrix3fv(uniform('turn'), true, [c, -s, 0, S * s, S * c, C, C * s, C * c, -S]);
  gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
  for (const mesh of shown()) {
    gl.bindVertexArray(mesh.arrays);
    gl.drawElements(gl.TRIANGLES, mesh.triangles.length, gl.UNSIGNED_INT, 0);
  }
  page.drawImage(scene, 0, 0);
  drawLegend();
}

function drawLegend() {
  const { colours, titles } = MAPS[$('#map').value];
  const keys = titles.map((title, n) => [colours[n], title]);
  if (shown().some(mesh => !mesh[$('#map').value]?.every(Boolean))) keys.push([GREY, 'Not measured']);
  if (shown().some(hasPath)) keys.push([PATH, 'Encircling path'], [GAP, 'Gap']);
  page.font = '26px system-ui, sans-serif';
  keys.forEach(([colour, title], n) => {
    page.fillStyle = colour;
    page.fillRect(10, 70 + 40 * n, 28, 28);
    page.fillStyle = PATH;
    page.fillText(title, 50, 93 + 40 * n);
  });
  page.fillText([$('#atria').value, $('#view').value.toLowerCase()].filter(Boolean).join(', '), 10, 44);
  page.fillText('Veins and appendages are pale.', 10, canvas.height - 16);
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
gl.clearColor(1, 1, 1, 1);

for (const title of Object.keys(VIEWS)) $('#view').add(new Option(title));
angles = VIEWS[$('#view').value];
$('#map').onchange = $('#atria').onchange = paint;
$('#view').onchange = () => {
  angles = VIEWS[$('#view').value];
  draw();
};
canvas.onpointermove = event => {
  if (!event.buttons) return;
  angles = [angles[0] + event.movementX / 100, angles[1] + event.movementY / 100];
  $('#view').value = '';
  draw();
};
$('button').onclick = () => {
  const download = `${canvas.dataset.name}-map.png`;
  Object.assign(document.createElement('a'), { href: canvas.toDataURL(), download }).click();
};
paint();
