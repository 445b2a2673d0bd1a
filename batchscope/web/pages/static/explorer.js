const explorer = document.getElementById("explorer");
SwaggerUIBundle({ domNode: explorer, url: explorer.dataset.url, deepLinking: true, tryItOutEnabled: true });
