// Lets only one of a page's players sound at a time.

document.addEventListener("play", ({ target }) => {
  for (const other of document.querySelectorAll("audio")) if (other !== target) other.pause();
}, { capture: true });
