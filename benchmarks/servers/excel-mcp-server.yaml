package: {pypi: [excel-mcp-server==2.2.2]}
backend: {command: excel-mcp-server, args: [stdio, --allow-dir, $folder]}
seed:
  - {tool: create_workbook, args: {path: shop.xlsx, sheets: [Stock]}}
  - {tool: write_range, args: {path: shop.xlsx, sheet: Stock, at: A1, rows: [[item, count], [nails, 4]]}}
calls:
  - {tool: create_workbook, args: {path: new.xlsx}}
  - {tool: create_sheet, args: {path: shop.xlsx, new_name: New}}
  - {tool: rename_sheet, args: {path: shop.xlsx, sheet: Stock, new_name: New}}
  - {tool: write_range, args: {path: shop.xlsx, sheet: Stock, at: B2, rows: [[5]]}}
