// What is wrong with a plan's picture, as the browser has set it in the given font.
([markup, font]) => {
  document.body.innerHTML = markup;
  const picture = document.querySelector("svg");
  if (font) picture.style.fontFamily = font;
  const all = (selector, within = picture) => [...within.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const holds = (a, b) =>
    a.left <= b.left && b.right <= a.right && a.top <= b.top && b.bottom <= a.bottom;
  const meets = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  // A line's box has room above and below that its letters do not use.
  const ink = (text) => {
    const { left, right, top, bottom, height } = box(text);
    return { left, right, top: top + height / 6, bottom: bottom - height / 6 };
  };
  const faults = [];

  const cards = all(".card").map((card) => ({
    card,
    area: box(card.querySelector("[data-part=ring]")),
  }));
  const texts = all("text")
    .filter((text) => text.textContent.trim())
    .map((text) => ({ text, area: ink(text) }));
  texts.forEach(({ text, area }, at) => {
    const own = cards.find(({ card }) => card.contains(text));
    if (!holds(own?.area ?? box(picture), area)) faults.push(`clipped: ${text.textContent}`);
    for (const other of texts.slice(0, at)) {
      if (meets(area, other.area))
        faults.push(`overlap: ${text.textContent} / ${other.text.textContent}`);
    }
    const shapes = own
      ? all("rect[height='16']", own.card).map(box)
      : cards.map((card) => card.area);
    if (shapes.some((shape) => meets(shape, area) && !(own && holds(shape, area))))
      faults.push(`crossed: ${text.textContent}`);
  });
  cards.forEach(({ card, area }, at) => {
    if (!holds(box(picture), area)) faults.push(`clipped: ${card.id}`);
    if (cards.slice(0, at).some((other) => meets(area, other.area)))
      faults.push(`overlap: ${card.id}`);
  });

  const inside = cards.map(({ card, area }) => ({
    name: card.id,
    area: { left: area.left, right: area.right, top: area.top + 1, bottom: area.bottom - 1 },
  }));
  const obstacles = [
    ...inside,
    ...texts.map(({ text, area }) => ({ name: text.textContent, area })),
  ];
  for (const line of all("[data-part=line]")) {
    const near = obstacles.filter(({ area }) =>
      meets(area, { ...box(line).toJSON(), right: box(line).right + 0.1 }),
    );
    for (let along = 0; near.length > 0 && along < line.getTotalLength(); along += 6) {
      const { x, y } = line.getPointAtLength(along).matrixTransform(line.getScreenCTM());
      const hit = near.find(({ area }) => holds(area, { left: x, right: x, top: y, bottom: y }));
      if (hit) faults.push(`an edge crosses ${hit.name}`);
    }
  }
  if (all("script, img").length > 0) faults.push("a name became an element");
  return [...new Set(faults)];
};
