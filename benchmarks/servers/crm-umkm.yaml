# Kept apart from tuning. It has lists, and no read by key.
package: {pypi: [crm-umkm==0.1.0, mcp==1.10.1, pydantic<2.12]}
backend: {command: crm-umkm, env: {WHATSAPP_API_URL: "http://127.0.0.1:1"}}
