"""What a reader would see of the figures on a page."""

CUT_OR_OVERLAPPING = """() => [...document.querySelectorAll('.js-plotly-plot')].flatMap((plot) => {
    const frame = plot.querySelector('.main-svg').getBoundingClientRect();
    const texts = [...plot.querySelectorAll('text')].map((text) => [text.textContent, text.getBoundingClientRect()]);
    const shown = texts.filter(([text]) => text.trim());
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    const overlap = (a, b) => a !== b && shared(a, b, 'left', 'right') > 2 && shared(a, b, 'top', 'bottom') > 4;
    const right = Math.min(frame.right, document.body.getBoundingClientRect().right) + 2;
    return shown
        .filter(([, box]) => box.left < frame.left - 2 || box.right > right || shown.some(([, b]) => overlap(box, b)))
        .map(([text]) => text);
})"""
ALL_DRAWN = "[...document.querySelectorAll('[data-figure]')].every((host) => host.querySelector('.main-svg[viewBox]'))"
_SHADE_OF_CORNER = """async (png) => {
    const image = await createImageBitmap(new Blob([new Uint8Array(png)]));
    const context = new OffscreenCanvas(image.width, image.height).getContext('2d');
    context.drawImage(image, 0, 0);
    return context.getImageData(3, 3, 1, 1).data[1];
}"""


def has_dark_paper(figure):
    return figure.page.evaluate(_SHADE_OF_CORNER, list(figure.screenshot())) < 64
