// Keeps the viewer's place: the scroll position through Back and a reload, and the focus through a redraw.
history.scrollRestoration = "manual";

let wantedScroll;
let timer;
// Back or a link changes the address a moment before the page turns. The new address must not get the old page's position.
let shownAddress;

function saveScroll() {
  if (location.href !== shownAddress) return;
  if (wantedScroll === undefined && history.state?.scroll !== scrollY) history.replaceState({ scroll: scrollY }, "");
}

addEventListener("scroll", () => {
  clearTimeout(timer);
  timer = setTimeout(saveScroll, 100);
});
addEventListener("click", saveScroll, { capture: true });
// A viewer who scrolls while the page loads has chosen another place.
for (const event of ["wheel", "touchmove"]) addEventListener(event, () => (wantedScroll = undefined), { passive: true });

// arrive is called when the address has changed.
export function arrive() {
  clearTimeout(timer);
  shownAddress = location.href;
  wantedScroll = history.state?.scroll ?? 0;
}

// changeAddress gives the page that is shown another address, and keeps its place.
export function changeAddress(address) {
  history.replaceState(history.state, "", address);
  shownAddress = location.href;
}

// keepingPlace calls draw. The page grows as answers come, so it is scrolled each time until it is complete.
export function keepingPlace(draw, complete) {
  const focused = document.activeElement;
  draw();
  if (focused !== document.activeElement) {
    // A link whose row has gone to another table is a new element.
    const twin = focused.href && [...document.querySelectorAll("main a")].find((link) => link.href === focused.href);
    (focused.isConnected ? focused : twin || document.querySelector("main")).focus({ preventScroll: true });
  }
  if (wantedScroll !== undefined) scrollTo(0, wantedScroll);
  if (complete) wantedScroll = undefined;
}
