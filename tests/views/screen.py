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
UNDER_THE_TOOLBAR = """() => [...document.querySelectorAll('.js-plotly-plot')].flatMap((plot) => {
    const buttons = [...plot.querySelectorAll('.modebar-btn')].map((button) => button.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return [...plot.querySelectorAll('.g-gtitle text, .annotation text, .legend text')]
        .filter((text) => buttons.some((button) => meet(button, text.getBoundingClientRect())))
        .map((text) => text.textContent);
})"""
BEYOND_THE_PAGE = """selector => [...document.querySelectorAll(selector)].filter((part) => {
    const range = new Range();
    range.selectNodeContents(part);
    return range.getBoundingClientRect().right > document.body.getBoundingClientRect().right + 1;
}).map((part) => part.textContent)"""
WORDS_ON_TWO_LINES = """selector => [...document.querySelectorAll(selector)].flatMap((part) =>
    [...part.firstChild.data.matchAll(/\\w+/g)].filter(({ 0: word, index }) => {
        const range = new Range();
        range.setStart(part.firstChild, index);
        range.setEnd(part.firstChild, index + word.length);
        return range.getClientRects().length > 1;
    }).map(([word]) => word))"""
ALL_DRAWN = "[...document.querySelectorAll('[data-figure]')].every((host) => host.querySelector('.main-svg[viewBox]'))"
_SHADE_OF_CORNER = """async (png) => {
    const image = await createImageBitmap(new Blob([new Uint8Array(png)]));
    const context = new OffscreenCanvas(image.width, image.height).getContext('2d');
    context.drawImage(image, 0, 0);
    return context.getImageData(3, 3, 1, 1).data[1];
}"""


def has_dark_paper(figure):
    return figure.page.evaluate(_SHADE_OF_CORNER, list(figure.screenshot())) < 64
