"""HTTP routes, one module for each subject. `docs/http-api.md` describes them."""
