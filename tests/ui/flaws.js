// Lists what is wrong with the page as it stands: too wide, without a label, or below WCAG's contrast of 4.5.
() => {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function luminance(layers) {
    for (pixel.fillStyle of layers) pixel.fillRect(0, 0, 1, 1);
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...pixel.getImageData(0, 0, 1, 1).data].map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const grounds = (node) => (node ? [...grounds(node.parentElement), getComputedStyle(node).backgroundColor] : []);

  const flaws = [];
  for (const node of [...document.querySelectorAll("*")].filter((each) => each.checkVisibility())) {
    const flaw = (what) => flaws.push(`${what}: ${node.outerHTML.slice(0, 100)}`);
    if (node.matches("html, .pane, .matter, .tabs, dialog") && node.scrollWidth > node.clientWidth) flaw("too wide");
    const name = node.ariaLabel || node.labels?.[0]?.textContent || (node.matches("a, button") && node.textContent);
    if (node.matches("a, button, input, select, textarea, nav, dialog") && !name) flaw("no label");
    if ([...node.childNodes].some((each) => each.data?.trim())) {
      const ratio = luminance([...grounds(node), getComputedStyle(node).color]) / luminance(grounds(node));
      if (Math.max(ratio, 1 / ratio) < 4.5) flaw("faint");
    }
  }
  return flaws;
}
