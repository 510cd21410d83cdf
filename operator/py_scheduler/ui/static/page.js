// Keeps the page current: it fetches its own URL again, and replaces each part marked data-live that has changed.

const PAUSE_MS = 1000;
const LISTING_PAUSE_MS = 100; // while the cluster is first read, so that the view comes as soon as it can
const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

function isInUse(part) {
  const selection = getSelection();
  const choosing = document.activeElement.matches("select") && part.contains(document.activeElement);
  return choosing || (!selection.isCollapsed && selection.containsNode(part, true));
}

function update(part, fresh) {
  if (shown.get(part.id) === fresh.innerHTML || (part.id !== "state" && isInUse(part))) return;
  shown.set(part.id, fresh.innerHTML);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  part.replaceChildren(...fresh.childNodes);
  if (!focused) return;
  const same = focused.matches("a") ? `a[href="${CSS.escape(focused.getAttribute("href"))}"]` : focused.localName;
  (part.querySelector(same) ?? document.querySelector("main")).focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [main, freshMain] = [document, page].map((each) => each.querySelector("main"));
  if (main.dataset.view !== freshMain.dataset.view || document.title !== page.title) {
    document.title = page.title;
    main.replaceWith(freshMain);
    for (const part of freshMain.querySelectorAll("[data-live]")) shown.set(part.id, part.innerHTML);
  }
  for (const fresh of page.querySelectorAll("[data-live]")) update(document.getElementById(fresh.id), fresh);
}

// The answer to a form that was refused is not what its URL shows, so it is left as it is.
const isRefusal = document.querySelector("main").dataset.view === "notice" && location.pathname === "/what-if";

let rest = 0;
while (!isRefusal) {
  const pause = document.getElementById("listing") ? LISTING_PAUSE_MS : PAUSE_MS + rest;
  await new Promise((resolve) => setTimeout(resolve, pause));
  if (document.hidden) continue;
  const began = performance.now();
  document.getElementById("gone").hidden = await refresh().then(
    () => true,
    () => false,
  );
  rest = Math.min(10_000, 3 * (performance.now() - began)); // a large page rests for longer
}
