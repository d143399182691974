// Confirms the last answers when no grid is left on the page to do so.

export default ({ data }) => void window.spmlOutboxes?.[data.dataset]?.confirm(data.stored);
