-- Neovim: `:luafile` this, or copy it to `plugin/` in your configuration.
vim.filetype.add({ extension = { rules = "lanefold", target = "lanefold", lf = "lanefold" } })

---@type integer?
local client

vim.api.nvim_create_autocmd({ "BufRead", "BufNewFile" }, {
  pattern = { "*.rules", "*.target", "*.lf" },
  ---@param event { buf: integer }
  callback = function(event)
    client = client or vim.lsp.start_client({ name = "lanefold", cmd = { "lanefold", "lsp" } })
    vim.lsp.buf_attach_client(event.buf, client)
  end,
})
