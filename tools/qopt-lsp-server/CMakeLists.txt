qopt_add_tool(qopt-lsp-server qopt-lsp-server.cpp LINK QOptPipelines)
