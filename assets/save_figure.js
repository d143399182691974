// Saves a Plotly figure of the page as SVG, by the library that drew it.

export default function ({ data, parentElement }) {
  const button = parentElement.querySelector("button") ?? parentElement.appendChild(document.createElement("button"));
  button.textContent = "Download SVG";
  button.onclick = () => {
    const figure = document.querySelector(`${data.figure} .js-plotly-plot`);
    if (!figure) return;
    const { width, height } = figure.getBoundingClientRect();
    window.Plotly.downloadImage(figure, { format: "svg", filename: data.name, width: Math.max(width, 700), height });
  };
}
