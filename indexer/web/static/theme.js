// Light or dark: the system's choice until the user makes one. Not a module, so it runs before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const root = document.documentElement;
  // A browser that blocks storage throws on any use of it.
  const stored = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const apply = () => (root.dataset.theme = stored((storage) => storage.theme) ?? systemTheme());
  apply();
  system.addEventListener("change", apply);
  addEventListener("click", (event) => {
    if (!event.target.closest?.("#theme")) return;
    const theme = (root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark");
    stored((storage) => (theme === systemTheme() ? delete storage.theme : (storage.theme = theme)));
  });
}
