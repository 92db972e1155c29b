// A video with its reward trace: the cursor follows the video, and a click on the trace seeks it.

function syncCursor(video) {
  const cursor = video.parentElement?.querySelector(".cursor");
  cursor?.style.setProperty("transform", `translateX(${(100 * video.currentTime) / video.duration || 0}px)`);
  if (cursor) video.requestVideoFrameCallback(() => syncCursor(video));
}

// Media events do not bubble, and videos are added and removed.
document.addEventListener("loadedmetadata", (event) => syncCursor(event.target), true);
for (const video of document.querySelectorAll(".viewer video")) if (video.readyState) syncCursor(video);

document.addEventListener("pointerdown", (event) => {
  const trace = event.target.closest(".viewer svg");
  const video = trace?.closest(".viewer").querySelector("video");
  if (!video?.duration) return;
  const { left, width } = trace.getBoundingClientRect();
  video.pause();
  video.currentTime = (video.duration * (event.clientX - left)) / width;
});

// Thumbnails play only on hover: decoding all of them would take a CPU core from training.
for (const [name, action] of [["pointerenter", (video) => video.play().catch(() => {})], ["pointerleave", (video) => video.pause()]]) {
  const isThumbnail = (event) => event.pointerType === "mouse" && event.target.matches?.(".gallery figure, .strip button");
  document.addEventListener(name, (event) => isThumbnail(event) && event.target.querySelectorAll("video").forEach(action), true);
}

// Without a mouse, a tap or Enter plays and pauses one.
for (const name of ["click", "keydown"]) {
  document.addEventListener(name, ({ target, key = "Enter" }) => {
    if (key !== "Enter" || !target.matches(".gallery video")) return;
    if (target.paused) target.play().catch(() => {});
    else target.pause();
  });
}
