// Starts the page: with the data that it holds, or else live.

const main = document.body.appendChild(h("main"));
const sourcePage = location.pathname.match(/source-[0-9a-f]+\.html$/)?.[0];
if (!IS_LIVE) new (EMBEDDED.file ? SourcePage : IndexPage)(main).show(EMBEDDED);
else if (sourcePage) new Live(new SourcePage(main), sourcePage);
else new Live(new IndexPage(main), "index");
