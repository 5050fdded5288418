// The dataset page: a picture for each figure that names its panels.

const figures = [...document.querySelectorAll("figure[data-panels]")];

function panelsOf(figure) {
  return data.panels[figure.dataset.panels].map((panel) => {
    const image = data.images[panel.image];
    const labels = (image.boxes ?? []).map(([xyxy, caption, color]) => ({ xyxy, caption, color, thin: true }));
    const marked = panel.shapes ?? [];
    return { image, window: panel.window, marked, shapes: [...labels, ...marked] };
  });
}

function describe(figure) {
  const panels = panelsOf(figure);
  const partial = panels.some(({ image }) => image.partial) ? " Not all of the image's boxes are drawn." : "";
  return {
    title: figure.dataset.title,
    text: [figure.querySelector("figcaption").innerText.replaceAll("\n", " · ") + partial],
    panels: panels.map((panel) => (panels.length > 1 ? { ...panel, heading: panel.image.path } : panel)),
  };
}

figures.forEach((figure, index) => {
  const draw = () =>
    panelsOf(figure).map(({ image, window, marked, shapes }) => scene(image, window ? marked : shapes, window));
  figure.classList.toggle("double", data.panels[figure.dataset.panels].length > 1);
  figure.prepend(pictureButton(draw, () => viewer.open(figures, index, describe)));
});

// A link would leave the page where it is shown inside a notebook.
for (const button of document.querySelectorAll("[data-goto]"))
  button.onclick = () => byId(`finding-${button.dataset.goto}`).scrollIntoView();
