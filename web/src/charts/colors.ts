// Resolves the theme's colours for a canvas, which cannot use CSS variables.

/** The colour that a CSS variable has now. It borrows a property that the element does not use. */
export function cssColor(element: HTMLElement, variable: string): string {
  element.style.caretColor = `var(${variable})`;
  return getComputedStyle(element).caretColor;
}

/** Calls back until the function that it returns is called. */
export function onThemeChange(react: () => void): () => void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const chosen = new MutationObserver(react);
  system.addEventListener("change", react);
  chosen.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  return () => {
    system.removeEventListener("change", react);
    chosen.disconnect();
  };
}
