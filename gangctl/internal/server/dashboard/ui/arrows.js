// arrows returns the key listener of a group of buttons that is one stop for the Tab key. It chooses the button that it moves to.
export const arrows = (selector) => (event) => {
  const all = [...event.currentTarget.querySelectorAll(selector)];
  const at = all.indexOf(event.target);
  if (at < 0 || event.altKey || event.metaKey) return;
  const target = {
    ArrowLeft: () => all[at - 1],
    ArrowRight: () => all[at + 1],
    ArrowUp: () => inNextRow(event.target, all.slice(0, at).reverse()),
    ArrowDown: () => inNextRow(event.target, all.slice(at + 1)),
    Home: () => all[0],
    End: () => all.at(-1),
  }[event.key]?.();
  if (!target) return;
  event.preventDefault();
  target.focus();
  target.click();
};

function inNextRow(from, candidates) {
  const top = candidates.find((button) => button.offsetTop !== from.offsetTop)?.offsetTop;
  const distance = (button) => Math.abs(button.offsetLeft - from.offsetLeft);
  return candidates.filter((button) => button.offsetTop === top).sort((a, b) => distance(a) - distance(b))[0];
}
